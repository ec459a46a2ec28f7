"""The library is a guest in its process."""

import os
import re
import subprocess
import sys

import pytest
from library.built import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and ELF")


def test_it_exports_what_the_header_declares_and_nothing_else():
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols"]
    exported = subprocess.check_output([*command, os.environ["LATHE_LIBRARY"]], text=True).split()
    header = (ROOT / "src/api/lathe.h").read_text()
    assert sorted(exported) == sorted(
        re.findall(r"^LATHE_API .*?(lathe_\w+)\(", header, re.MULTILINE)
    )


def test_it_leaves_signals_variables_and_the_terminal_alone(python, tmp_path):
    done = python(f"""
        import ctypes, logging, os, pathlib, pty, re, select, signal

        def state():
            status = pathlib.Path("/proc/self/status").read_text()
            masks = [int(mask, 16) for mask in re.findall(r"Sig(?:Cgt|Ign|Blk):\\s*(\\w+)", status)]
            variables = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
            count = next(index for index, each in enumerate(variables) if each is None)
            # The C library keeps the signals above 31 for its threads.
            return [mask % 2**31 for mask in masks], variables[:count], len(os.listdir("/proc/self/task"))

        logging.getLogger("lathe").addHandler(logging.NullHandler())
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        terminal, its_end = pty.openpty()
        real = os.dup(1), os.dup(2)
        before = state()
        assert not [each for each in before[1] if each.startswith(b"HWLOC_PLUGINS")]
        os.dup2(its_end, 1), os.dup2(its_end, 2)
        try:
            options = dict(quantize="q8_0", cache_dir={str(tmp_path / "cache")!r}, ctx_size=9000)
            with lathe.Model(LLAMA, progress=False, **options) as model:
                model.complete([5] * 2000, max_tokens=2)
                during = state()
        finally:
            os.dup2(real[0], 1), os.dup2(real[1], 2)
        assert during[:2] == before[:2] == state()[:2]
        assert during[2] > before[2]
        print(select.select([terminal], [], [], 0)[0])
    """, TERM="xterm")  # fmt: skip
    assert (done.stdout, done.stderr) == ("[]\n", "")
    assert [file for file in (tmp_path / "cache").rglob("*") if file.is_file()]


def test_after_a_fork_every_use_is_an_error_and_the_parent_goes_on(python):
    done = python("""
        import os, sys, threading
        model = lathe.Model(LLAMA, ctx_size=400_000)
        stream = model.complete("Hi", stream=True, ignore_eos=True)
        threading.Thread(target=lambda: stream.reply, daemon=True).start()
        threading.excepthook = lambda arguments: None
        for _ in range(5):
            if (child := os.fork()) == 0:
                for use in (
                    lambda: next(stream),
                    lambda: model.chat("Hi"),
                    lambda: model.tokenize("Hi"),
                    lambda: lathe.Model(LLAMA),
                ):
                    try:
                        use()
                    except lathe.ClosedError as error:
                        print("spawn" in str(error), end=" ")
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
        print(model.complete("Hi", max_tokens=2, ignore_eos=True).finish_reason)
    """)
    assert done.stdout == "True " * 20 + "length\n"


def test_a_child_opens_its_own_model_if_the_parent_has_none(python):
    done = python("""
        import multiprocessing

        def scores(text):
            with lathe.Model(LLAMA) as model:
                return model.logprobs(text).tolist()

        own = scores("Hello there")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(scores, ["Hello there"] * 3) == [own] * 3)
    """)
    assert done.stdout == "True\n"


@pytest.mark.parametrize("ending", ["sys.exit()", "ctypes.CDLL(None).exit(0)"])
def test_the_process_may_end_under_running_requests(python, ending):
    python(f"""
        import ctypes, sys
        model = lathe.Model(LLAMA, ctx_size=400_000)
        streams = [model.complete("Hi", stream=True, ignore_eos=True) for _ in range(50)]
        next(streams[0])
        {ending}
    """)


def test_a_file_that_is_cut_short_under_an_idle_model_is_an_error(python, tmp_path):
    done = python(f"""
        import os, shutil
        path = shutil.copy(LLAMA + "/model.gguf", {str(tmp_path)!r})
        model = lathe.Model(path, weights_budget=0)
        os.truncate(path, 100)
        try:
            model.complete("Hi")
        except lathe.Error as error:
            print(error)
    """)
    assert "model.gguf" in done.stdout


def test_the_programs_locale_changes_nothing(python, tmp_path):
    made = subprocess.run(
        ["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8"], check=False
    )
    if made.returncode != 0:
        pytest.skip("needs the sources of locales")
    source = """
        import locale
        locale.setlocale(locale.LC_ALL, "")
        with lathe.Model(LLAMA, temp=1.5) as model:
            print(locale.localeconv()["decimal_point"])
            print(ascii(model.complete("Hi", top_p=0.5, seed=1, max_tokens=9).text))
    """
    plain = python(source, LC_ALL="C").stdout
    german = python(source, LC_ALL="de_DE.UTF-8", LOCPATH=str(tmp_path)).stdout
    assert (german[0], german[1:]) == (",", plain[1:])
