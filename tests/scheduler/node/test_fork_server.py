"""What the fork server loads before it knows which egg will run."""

import subprocess
import sys

from scheduler.node.spawning import FORK_SERVER

# Prints each attribute of a library's module or class that importing the platform replaces.
COMPARES = """
import runpy, sys
server = runpy.run_path(sys.argv[1])
server["preload"]()
server["forget_platform"]()

def attributes():
    libraries = [name for name in sys.modules if name.startswith(("scrapy", "twisted", "parsel"))]
    modules = [sys.modules[name] for name in libraries]
    classes = [each for module in modules for each in vars(module).values() if type(each) is type]
    return {(owner, name): to for owner in modules + classes for name, to in vars(owner).items()}

before = attributes()
server["preload_platform"]()
print([key for key, each in attributes().items() if before.get(key) is not each])
print("crawlplatform.middlewares.throttle" in sys.modules)
"""


def test_importing_the_platform_patches_no_library_so_an_eggs_own_copy_can_replace_it():
    output = subprocess.check_output([sys.executable, "-c", COMPARES, FORK_SERVER], text=True)

    assert output.splitlines() == ["[]", "True"]
