"""Finding and running programs in a clean environment."""

import os
import pathlib
import re
import subprocess

SOURCE = pathlib.Path(__file__).resolve().parents[3]
SANITIZER_REPORT = re.compile(r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|: runtime error: ")


def build_directory():
    """Where the binaries under test are."""
    return pathlib.Path(os.environ.get("VAULTPROXY_BUILD", SOURCE / "build")).resolve()


def release_directory():
    """Where binaries without sanitizers are, for tests that measure memory."""
    return pathlib.Path(os.environ.get("VAULTPROXY_RELEASE_BUILD", SOURCE / "build")).resolve()


def clean_environment(home, **extra):
    """Nothing is inherited: the caller's proxy and trust variables would change the results."""
    return {
        "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "HOME": str(home),
        "LC_ALL": "C.UTF-8",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        # The leak check guesses the bounds of thread-local storage in libraries that are loaded
        # late, as libpq is, and crashes when it guesses wrong. It finds those blocks anyway.
        "LSAN_OPTIONS": "intercept_tls_get_addr=0",
        **{name: str(value) for name, value in extra.items()},
    }


def assert_no_sanitizer_report(text):
    assert not SANITIZER_REPORT.search(text), f"a sanitizer reported:\n{text}"


def run(command, *, env, stdin="", status=0, timeout=60, **options):
    """Runs COMMAND and asserts its exit STATUS (None: any). Output is text."""
    command = [str(word) for word in command]
    done = subprocess.run(command, env=env, capture_output=True, timeout=timeout,
                          input=stdin.encode() if isinstance(stdin, str) else stdin, **options)
    done.stdout = done.stdout.decode(errors="surrogateescape")
    done.stderr = done.stderr.decode(errors="backslashreplace")
    assert_no_sanitizer_report(done.stderr)
    assert status in (None, done.returncode), (
        f"{command} exited with {done.returncode}, not {status}:\n{done.stdout}{done.stderr}")
    return done
