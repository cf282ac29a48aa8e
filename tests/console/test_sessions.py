from tests.console.browsing import text_of


def test_a_session_holds_on_another_replica(start):
    one, other = start(), start()
    ann = one.visitor("ann")
    headers = {"Host": one.url.removeprefix("http://")}
    assert "ann Sign out" in text_of(ann.get(f"{other.url}/console/nothing", headers=headers))
