import zipfile

import auditor


def members(archive):
    with zipfile.ZipFile(archive) as opened:
        return {name.removeprefix("extract/"): opened.read(name) for name in opened.namelist()}


def fingerprint_of(source, rule=None):
    violations = auditor.check(source).violations
    return (violations.filter(rule=rule) if rule else violations)["fingerprint"][0]


def failing(results):
    """The fingerprints of errors and warnings."""
    return {own for own, severity in results.violations["fingerprint", "severity"].rows() if severity != "advice"}
