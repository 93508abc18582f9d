"""`dagster dev`, with our web server, and without the warnings that are about how `custodian ui` starts it."""

import logging
import sys
import warnings
from pathlib import Path
from typing import Any

from custodian_dagster.shipped import shipped_file

if __name__ == "__main__":
    from dagster._cli import main
    from dagster_shared.ipc import open_ipc_subprocess

    def start(command: list[str], **options: Any) -> Any:
        ours = ["custodian_dagster.cli.webserver" if part == "dagster_webserver" else part for part in command]
        return open_ipc_subprocess(ours, **options)

    vars(sys.modules["dagster._cli.dev"])["open_ipc_subprocess"] = start

    # `dg dev`, which it recommends, is another package and needs a project folder.
    warnings.filterwarnings("ignore", message="Function `dev_command` is superseded")
    # In a clone, the dagster.yaml that it says will not be used is the one that the instance was made from.
    if Path.cwd().samefile(shipped_file("dagster.yaml").parent):
        logging.getLogger("dagster").addFilter(lambda record: "will not be used to configure" not in str(record.msg))
    main()  # type: ignore[no-untyped-call]
