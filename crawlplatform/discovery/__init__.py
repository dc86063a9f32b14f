"""How the ``site`` spider decides which URLs of a site to fetch."""
