"""The package's logger, whose records never hold a password or a token."""

import logging

from coffea_pol.core.secrets import redact

PACKAGE_LOGGER = logging.getLogger("coffea_pol")


class _Redactor(logging.Handler):
    """Hides the secrets in each record of the package, before any handler of the user's sees it.

    A filter would not do, since a logger's filters do not see the records of its children.
    """

    def emit(self, record: logging.LogRecord) -> None:
        record.msg = redact(record.getMessage())
        record.args = None
        # Python prints warnings by itself only if it finds no handler at all, and this is one.
        is_alone = len(PACKAGE_LOGGER.handlers) == 1 and not logging.getLogger().handlers
        if is_alone and logging.lastResort and record.levelno >= logging.lastResort.level:
            logging.lastResort.handle(record)


def hide_secrets_in_logs() -> None:
    """Put the redacting handler first on the package's logger."""
    PACKAGE_LOGGER.handlers.insert(0, _Redactor())
