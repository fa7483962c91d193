"""Shell completion, in the real shells."""

import re
import shlex

import pytest

from harness import run

BASH = """
source <({program} completion bash)
COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
$(complete -p {program} | grep -o '_[a-z]*') {program}
printf '%s\\n' "${{COMPREPLY[@]}}"
"""
FISH = "{program} completion fish | source; complete -C {line}"
# zsh completes only at a terminal. Tab lists nothing here: compadd is wrapped to tell what it got.
ZSH = """
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'autoload compinit; compinit -u -D; source <({program} completion zsh)'
zpty -w shell 'compadd() {{ print -l -- ${{(P)2}} >found; print "FIN""ISHED"; }}'
zpty -w -n shell {line}$'\\t'
zpty -r shell output '*FINISHED*'
zpty -d shell
cat found
"""


def complete(proxy, shell, line):
    words = line.split(" ")
    script = {"bash": BASH, "zsh": ZSH, "fish": FISH}[shell].format(
        program=words[0], words=shlex.join(words), line=shlex.quote(line))
    env = {**proxy.env, "PATH": f"{proxy.build}:{proxy.env['PATH']}"}
    return set(run([shell, "-c", script], env=env, cwd=proxy.root).stdout.split())


@pytest.mark.parametrize("shell", ["bash", pytest.param("zsh", marks=pytest.mark.clients),
                                   pytest.param("fish", marks=pytest.mark.clients)])
def test_commands_options_profiles_and_presets(proxy, shell):
    for line, expected in {
        "vaultctl sess": {"session"},
        "vaultctl --home session audit ": {"key", "search", "tail", "verify"},
        "vaultctl session create --prof": {"--profile"},
        "vaultctl put x --preset an": {"anthropic"},
        "vaultproxy explain --profile ": {"default", "coding"},
    }.items():
        assert complete(proxy, shell, line) == expected, line


@pytest.mark.parametrize("program", ["vaultctl", "vaultproxy"])
def test_every_command_in_the_help_is_offered(make_proxy, program):
    call = getattr(make_proxy(), program)
    section = call("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    names = set(re.findall(r"^  (\S+)", section, re.M))
    assert names and set(call("completion", "words", "--", "").stdout.split()) == names
    assert call("completion", "words", "--", "completion", "--", "-").stdout == ""
    assert "bash, zsh or fish" in call("completion", "csh", status=2).stderr
