"""A worker for jobs that are given a list of tasks, and the spider class that receives them."""
