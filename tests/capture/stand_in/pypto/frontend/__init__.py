from pypto.frontend import parser  # noqa: F401
