"""The ``pgreg`` command.

Each command is a module whose docstring is its help, with ``add_arguments(parser)`` and ``run(arguments)``.
Its imports of the API are lazy, so that ``--help`` loads no numerical library.
"""
