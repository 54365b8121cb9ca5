"""State dicts: their typed views, their files, and the transitions and policies in them."""
