"""Files: OpenEXR images in their many layouts, raw samples, presets and previews."""
