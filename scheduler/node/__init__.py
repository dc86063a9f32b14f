"""The plug-ins that make a scrapyd a node of the cluster."""
