"""The crawlctl command. Slow imports happen inside the commands that need them."""
