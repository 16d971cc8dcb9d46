"""Steps of gradient descent for one network. On a GPU a whole step is one CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from training.examples import FIRST
from training.networks import COLOR, UNet
from training.revival import revive

_DECAY, _MOMENTUM = 0.05, 0.95
_REVIVAL_BATCHES, _TURNS = 4, 16
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # an odd quintic that drives every singular value toward 1


class Muon:
    """Moves each hidden layer along its orthogonalised momentum. The layers are padded to one size and stacked."""

    def __init__(self, weights: list[Tensor]) -> None:
        self._weights = weights
        shape = len(weights), max(map(len, weights)), max(weight[0].numel() for weight in weights)
        self._gradients, self._momenta = weights[0].new_zeros(2, *shape)

    def step(self, gradients: list[Tensor], rate: Tensor) -> None:
        for index, gradient in enumerate(gradients):
            self._part(self._gradients, index).copy_(gradient)
        self._momenta.lerp_(self._gradients, 1 - _MOMENTUM)
        x = self._gradients.lerp(self._momenta, _MOMENTUM)
        x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(torch.bfloat16 if x.is_cuda else x.dtype)
        linear, cubic, quintic = _NEWTON_SCHULZ
        for _ in range(5):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
        steps, kept = rate * x.float(), 1 - _DECAY * rate
        for index, weight in enumerate(self._weights):
            weight.mul_(kept).sub_(self._part(steps, index), alpha=0.2 * weight[0].numel() ** 0.5)

    def _part(self, stack: Tensor, index: int) -> Tensor:
        weight = self._weights[index]
        return stack[index, : len(weight), : weight[0].numel()].view(weight.shape)


class Adam:
    """For the biases and the last layer. The rate's warm-up stands in for the correction of its averages."""

    def __init__(self, weights: list[Tensor]) -> None:
        self._weights, self._sizes = weights, [weight.numel() for weight in weights]
        self._mean, self._square = weights[0].new_zeros(2, sum(self._sizes))

    def step(self, gradients: list[Tensor], rate: Tensor) -> None:
        gradient = torch.cat([each.flatten() for each in gradients])
        steps = rate * self._mean.lerp_(gradient, 0.1) / (self._square.lerp_(gradient.square(), 0.01).sqrt() + 1e-8)
        for weight, step in zip(self._weights, steps.split(self._sizes), strict=True):
            weight.sub_(step.view(weight.shape))


class Learner:
    def __init__(
        self, network: UNet, loss: Callable[..., Tensor], examples: Tensor, batch: int, *, filtered: bool = True
    ) -> None:
        """`examples` may change between steps. Unless `filtered`, their first estimate is the input."""
        self._network, self._loss = network, loss
        self._examples, self._batch, self._filtered = examples, batch, filtered
        named = dict(network.named_parameters())
        self._hidden = [named.pop(name) for name in list(named) if name.endswith("weight") and name != "last.weight"]
        self._others = list(named.values())
        self._muon, self._adam = Muon([w.detach() for w in self._hidden]), Adam([w.detach() for w in self._others])
        self._rate, self._summed_loss = torch.zeros(2, device=examples.device)
        self._run, self.steps, self._reported = self._step, 0, 0
        self.stream = torch.cuda.Stream() if examples.is_cuda else None

    def warm_up(self) -> None:
        """Compiles the loss, with steps that go nowhere."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            for _ in range(2):
                self._step()
        torch.cuda.synchronize()
        self._summed_loss.zero_()

    def capture(self) -> None:
        """No other thread may use the GPU meanwhile."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream):
            self._step()
        self._run = graph.replay

    def take_steps(self, count: int, rate: float) -> None:
        with torch.cuda.stream(self.stream):
            self._rate.fill_(rate)
            for _ in range(count):
                self._run()
        self.steps += count

    def revive(self) -> int:
        """Dead channels start again. Returns how many there were."""
        batch = torch.cat([self._draw() for _ in range(_REVIVAL_BATCHES)])
        with torch.compiler.set_stance("force_eager"):
            return revive(self._network, lambda: self._loss(self._network, batch))

    def recent_loss(self) -> float:
        """The mean since the last call."""
        loss = float(self._summed_loss) / max(self.steps - self._reported, 1)
        self._summed_loss.zero_()
        self._reported = self.steps
        return loss

    def _draw(self) -> Tensor:
        chosen = torch.randint(len(self._examples), (2, self._batch // 2), device=self._examples.device)
        batch = torch.cat([self._examples[chosen[0]], self._examples[chosen[1]].flip(2, 3)])
        if not self._filtered:
            batch[:, FIRST] = batch[:, COLOR].clone()
        return batch

    def _step(self) -> None:
        loss = self._loss(self._network, self._draw())
        gradients = [each.nan_to_num(0, 0, 0) for each in torch.autograd.grad(loss, self._hidden + self._others)]
        clip = 1 / nn.utils.get_total_norm(gradients).clamp(min=1)
        gradients = [each * clip for each in gradients]
        self._muon.step(gradients[: len(self._hidden)], self._rate)
        self._adam.step(gradients[len(self._hidden) :], self._rate / 2)
        self._summed_loss += loss.detach()


def side_by_side(counts: dict[Learner, int], rate: float) -> None:
    """That many steps of each. On a GPU their streams overlap, since a step has many kernels too small to fill it."""
    streams = [learner.stream for learner in counts if learner.stream is not None]
    for stream in streams:
        stream.wait_stream(torch.cuda.current_stream())
    for turn in range(_TURNS):  # or the first would fill the driver's queue, and run alone
        for learner, count in counts.items():
            learner.take_steps(len(range(turn, count, _TURNS)), rate)
    for stream in streams:
        torch.cuda.current_stream().wait_stream(stream)
