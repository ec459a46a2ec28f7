"""For torchrun -m lathe_distill."""

import sys

from .cli import main

sys.exit(main())
