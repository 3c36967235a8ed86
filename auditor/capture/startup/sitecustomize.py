"""Each Python that the command starts finds this on its PYTHONPATH. It starts `hook`, and then steps aside.

A Python of any age may read it, so its syntax is the oldest.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]

if sys.version_info >= (3, 9):  # noqa: UP036
    from importlib import util

    # Under a name of its own, since the auditor is not installed here.
    _spec = util.spec_from_file_location("_auditor_hook", os.path.join(os.path.dirname(_HERE), "hook", "__init__.py"))
    assert _spec and _spec.loader
    _hook = sys.modules[_spec.name] = util.module_from_spec(_spec)
    _spec.loader.exec_module(_hook)
    _hook.start()

# The user's own takes this one's place. If there is none, `site` expects the ImportError.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
