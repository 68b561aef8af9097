import pytest


@pytest.mark.parametrize("before", ["nothing", "file", "file and run"])
def test_history_follows_a_new_name(watched, sell, before):
    log, file = watched.log(), watched.settings.sources / "shop.yaml"
    if before != "nothing":
        file.rename(file.with_name("kettles.yaml"))
        if "run" in before:
            watched.cli("run")
        assert "`rename shop kettles`" in watched.rows("status")[0]["note"]
    watched.cli("rename", "shop", "kettles")
    assert watched.log() == log
    assert [(row["source"], row["note"]) for row in watched.rows("status")] == [("kettles", "")]
    sell("18.00")
    assert watched.visit() == [("steel", "price", "19.90", "18.00")]
    assert watched.sql("SELECT count(*) FROM history.kettles") == [(4,)]
    assert watched.rows("explain", "kettles", "steel")[0]["confirmed_at"]
    watched.cli("verify")


def test_another_source_is_not_overwritten(watched, shop):
    watched.declare_listing(f"{shop.url}/", name="other")
    for names in (("shop", "other"), ("shop", "Other"), ("shop", "../x"), ("shoop", "new")):
        watched.cli("rename", *names, exit_code=2)
    assert {row["source"] for row in watched.rows("changes")} == {"shop"}
