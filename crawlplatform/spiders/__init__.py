"""The built-in spiders: one file for each site, and the generic ``site`` and ``page``."""
