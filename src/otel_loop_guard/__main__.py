import sys

from otel_loop_guard.cli import main

sys.exit(main())
