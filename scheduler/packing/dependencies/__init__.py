"""Reads a project's dependencies, with one module for each tool that people keep them with."""
