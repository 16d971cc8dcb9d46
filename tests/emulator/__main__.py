import os
import sys

from tests.emulator import environment

arguments, options = sys.argv[1:], []
while arguments and arguments[0].startswith("--"):
    options.append(arguments.pop(0).removeprefix("--"))
os.execve(sys.executable, [sys.executable, *arguments], os.environ | environment(options))
