"""Heights above the rivers, and the water that stands on them."""
