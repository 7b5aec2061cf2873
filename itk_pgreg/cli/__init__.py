"""The ``pgreg`` command.

Each command is a module whose docstring is its help, with ``add_arguments(parser)`` and ``run(arguments)``.
It imports the API inside `run`, so that ``--help`` loads no numerical library.
"""
