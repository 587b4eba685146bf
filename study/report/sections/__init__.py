"""The sections of the page. Each yields its blocks, and none where it does not apply."""
