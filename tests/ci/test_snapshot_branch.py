from pathlib import Path

import pytest
from fake_host import TOKEN

from evalgate.base.errors import UsageError
from evalgate.ci.hosts import TOKEN_VARIABLE, find_host
from evalgate.ci.snapshot_branch import SnapshotBranch

SNAPSHOT = "evals/snapshots/demo.jsonl"


@pytest.fixture
def start(remote, host, write):
    """Start a job in a fresh clone. It returns the branch and the job's snapshot file."""
    write(SNAPSHOT, "first")
    remote.merge()

    def start_job(kind="github", clone=None):
        clone = clone or remote.clone()
        job = host.variables(kind, remote.path) | {TOKEN_VARIABLE: TOKEN}
        branch = SnapshotBranch(find_host(job), (clone / SNAPSHOT).parent, "demo")
        branch.prepare()
        return branch, clone / SNAPSHOT

    return start_job


def test_the_snapshot_alone_lands_on_a_main_that_moved_meanwhile(start, remote, write):
    branch, file = start()
    assert "up to date" in branch.publish()
    file.write_text("second")
    (file.parents[2] / "litter.txt").touch()
    write("later.txt", "merged meanwhile")
    remote.merge()
    assert "pushed to main" in branch.publish()
    assert remote.show(f"main:{SNAPSHOT}") == "second"
    files = remote.git("ls-tree", "--name-only", "main", at=remote.path)
    assert files.split() == ["evals", "later.txt"]


def test_a_job_that_was_queued_goes_on_from_the_update_before_it(start, remote):
    queued = remote.clone()
    branch, file = start()
    file.write_text("second")
    branch.publish()
    assert start(clone=queued)[1].read_text() == "second"


def test_a_snapshot_that_was_replaced_meanwhile_stays(start, remote, write):
    branch, file = start()
    file.write_text("second")
    write(SNAPSHOT, "by hand")
    remote.merge()
    branch.publish()
    assert (remote.show(f"main:{SNAPSHOT}"), remote.branches()) == ("by hand", ["main"])


@pytest.mark.parametrize("kind", ["github", "gitlab"])
def test_a_protected_main_gets_one_pull_request_that_later_updates_build_on(
    start, remote, host, write, kind
):
    remote.protect()
    for before, after in (("first", "second"), ("second", "third")):
        write("later.txt", after)
        remote.merge()
        branch, file = start(kind)
        assert file.read_text() == before
        file.write_text(after)
        assert branch.publish().endswith("the-pull")
    waiting, _ = remote.branches()
    assert (len(host.pulls), waiting in host.pulls[0].values()) == (1, True)
    assert [remote.show(f"{b}:{SNAPSHOT}") for b in (waiting, "main")] == ["third", "first"]
    write(SNAPSHOT, "by hand")
    remote.merge()
    assert start(kind)[1].read_text() == "by hand"


def test_what_lay_on_the_unguarded_branch_never_reaches_main_unreviewed(start, remote, host):
    remote.protect()
    host.read_only = True
    branch, file = start()
    file.write_text("lowered")
    with pytest.raises(UsageError, match="safe on the branch evalgate/snapshot-demo"):
        branch.publish()
    host.read_only = False
    (remote.path / "hooks/update").unlink()
    start()[0].publish()
    assert (remote.show(f"main:{SNAPSHOT}"), len(host.pulls)) == ("first", 1)


def test_a_change_that_is_not_merged_is_refused_before_any_call(start, remote):
    remote.git("commit", "--allow-empty", "-m", "Unmerged")
    with pytest.raises(UsageError, match="not part of main"):
        start(clone=Path.cwd())
