from pypto.frontend.parser import entry  # noqa: F401
