"""What runs on servers: the scheduler, the node's plug-ins and crawlctl."""
