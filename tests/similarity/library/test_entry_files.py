import subprocess
import sys

from tasklib_similarity import TaskLibrary


def test_killed_writers_lose_no_completed_entry(tmp_path):
    script = """
import itertools, sys, numpy, tasklib_similarity
library = tasklib_similarity.TaskLibrary(sys.argv[1])
for index in itertools.count():
    library.replace("shared", {"q": numpy.full((20_000, 4), index + 0.5)})
    library.add(f"{sys.argv[2]}{index}", {"q": numpy.full((20_000, 4), index + 0.5)})
    print(f"{sys.argv[2]}{index}", flush=True)"""
    writers = [
        subprocess.Popen([sys.executable, "-c", script, tmp_path, prefix], stdout=subprocess.PIPE, text=True)
        for prefix in "abc"
    ]
    written_names = []
    for writer in writers:
        written_names += [writer.stdout.readline().strip() for _ in range(10)]
        writer.kill()
        written_names += writer.communicate()[0].split()
    library = TaskLibrary(tmp_path)
    assert not library.damaged()
    assert all((library[name]["q"] == int(name[1:]) + 0.5).all() for name in written_names)
