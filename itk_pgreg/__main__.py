import sys

from itk_pgreg.cli.main import main

sys.exit(main())
