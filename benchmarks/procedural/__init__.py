"""Mitsuba scenes that need no files, to judge the denoiser beyond the scenes that its constants were fitted to."""
