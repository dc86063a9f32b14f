"""Tasks, the lists that they come from, and how attempts claim them."""
