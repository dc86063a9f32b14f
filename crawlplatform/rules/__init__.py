"""What an operator configures: domain rules, rates, proxies, user agents and fetch methods."""
