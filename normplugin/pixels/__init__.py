"""The arithmetic of images: colours, filters and sizes."""
