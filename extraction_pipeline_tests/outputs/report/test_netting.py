from itertools import product
from random import Random

from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.report.columns import read_columns
from extraction_pipeline.outputs.report.contents import read_contents
from extraction_pipeline.outputs.report.net_changes import read_net_changes
from extraction_pipeline_tests.outputs.alerts.watched import kettle
from extraction_pipeline_tests.outputs.report.pages import ago

ABSENT = "absent"


def test_every_history_of_four_visits_nets_to_its_ends(shop, settings):
    histories = {"/".join(map(str, h)): h for h in product(["9.00", "20.00", ABSENT], repeat=4)}
    steady = [kettle(sku=f"{number}") for number in range(100)]  # or removals would be doubted
    for visit, days in enumerate([10, 5, 3, 1]):
        shown = [kettle(h[visit], key) for key, h in histories.items() if h[visit] != ABSENT]
        shop.commit(*shown, *steady, at=ago(days))
    columns = read_columns(Warehouse(settings), ["shop"])
    nets = read_net_changes(Warehouse(settings), columns, ago(7))[0]["shop"]
    for key, history in histories.items():
        known = [float(price) for price in history if price != ABSENT]
        stays = "".join("-" if price == ABSENT else "x" for price in history)
        presence = "back" if "-" in stays.strip("-") else "new" if stays[0] == "-" else None
        moves = {"price": (known[-1] - known[0]) / known[0]} if known else {}
        if stays[-1] == "-":
            presence, moves = "gone" if known else None, {}
        expected = presence, {name: ratio for name, ratio in moves.items() if ratio}
        found = (nets[key].news, nets[key].moves(columns["shop"])) if key in nets else (None, {})
        assert found == expected, key


def test_counting_what_no_list_has_room_for_changes_nothing(shop, settings):
    random = Random(1)

    def made(number):
        price = random.choice([f"{random.randint(40, 99)}.00"] * 20 + ["0.00", None])
        name = random.choice(["Kettle"] * 3 + ["Pot"])
        return kettle(price, f"k{number}", name=name, in_stock=random.random() < 0.95)

    for days in (10, 5, 3, 1):
        shop.commit(*(made(n) for n in range(900) if random.random() < 0.98), at=ago(days))
    since = ago(7)
    whole, brief = (read_contents(settings, [], since, ago(0), browse=b) for b in (True, False))
    assert len(brief.nets["shop"]) < len(whole.nets["shop"]) - 50
    assert brief.news == whole.news
