"""Images: convolutions, patches, resizing, cropping, box suppression and pools."""
