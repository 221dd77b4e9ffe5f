"""Imported first by the fork server, and by nothing else.

Collecting garbage would take a tenth of the time of the imports that follow, and find none.
Each child turns the collector on again.
"""

import gc

gc.disable()
