import sys

from itk_pgreg.cli.program import run

sys.exit(run())
