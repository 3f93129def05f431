"""Find out whether Spark can start, before it fails with a trace."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from dat_spark.errors import SetupError

OLDEST_JAVA = 17

_REMEDY = (
    f"install Java {OLDEST_JAVA} or 21 (apt install openjdk-17-jre-headless, or "
    "brew install openjdk@17), or point JAVA_HOME at it"
)


def require_java() -> int:
    """The major version of the Java that Spark will use."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(Path(home, "bin", "java") if home else "java")
    if java is None:
        where = f" in JAVA_HOME ({home})" if home else ""
        raise SetupError(f"Spark needs Java, and there is none{where}: {_REMEDY}")
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    match = re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout)
    if match is None:
        raise SetupError(f"{java} does not run: {_REMEDY}")
    if int(match[1]) < OLDEST_JAVA:
        raise SetupError(f"Java {match[1]} is too old for Spark: {_REMEDY}")
    return int(match[1])
