"""Each check must fail on a history that was doctored for it, and on no other."""

import tempfile
import unittest
from pathlib import Path

from .checks import Terms, breaches
from .history import History, Journal
from .storms import Targets, plan

# Times are in seconds here.
SOUND = """
1 p sending a work plain - 11
1.1 p confirmed a
1.2 p sending b work batched - 12
1.3 p confirmed b
1.4 p sending c work delayed - 13
1.5 p confirmed c
1.6 p sending d work rejected - 14
1.7 p confirmed d
1.8 p sending unanswered work plain - 15
1.9 p sending e work undone - 16
2 p undone e
2.1 p sending k1 keyed failing key 21
2.2 p confirmed k1
2.3 p sending k2 keyed saved key 22
2.4 p confirmed k2
2.5 p sending pay payments plain - 31
2.6 p confirmed pay
3 w began single a 11
3 w handled single a
3 w began batch a 11
3 w handled batch a
3 w handled single b
3 w handled batch b
3 w handled single c
3 w began single d 14
3 w rejected single d
3.1 w began ordered k1 21
3.2 w began ordered k1 21
3.3 w handled ordered k1
3.4 w began ordered k2 22
3.5 w handled ordered k2
3.6 w began ordered k1 21
4 w began ledger pay 31
4 w sending receipt receipts saved - 41
4.1 w began filing receipt 41
4.2 w handled filing receipt
5.0 w allowed 5000000
5.1 w allowed 5100000
5.2 w allowed 5200000
5.3 w allowed 5300000
5.4 w allowed 5400000
5.5 w denied 5500000
7.1 w allowed 6900000
7.2 w holding 1 7200000
7.9 w holding 1 7400000
7.5 v holding 2 7500000
8 w fired 500
8 runner fault kill w
10.1 p sending f keyed plain other 23
10.2 p confirmed f
10.3 w began ordered f 23
10.4 w handled ordered f
11 w began batch c 13
11 w handled batch c
20 runner calm 10000000 0
30 auditor audit
30 auditor row k2 -
30 auditor row receipt pay
30 auditor dead single d 14
30 auditor dead batch d 14
"""
LATE = ("11 w began batch c", "15 w began batch c")


def found_in(text: str) -> list[str]:
    history = History()
    for line in text.strip().splitlines():
        seconds, rest = line.split(" ", 1)
        history.add(f"{round(float(seconds) * 1e6)} {rest} .")
    return breaches(history, Terms(lease=2))


class Checks(unittest.TestCase):
    def expect(self, breach: str, old: str = "", new: str = "", more: str = "") -> None:
        self.assertIn(old, SOUND)
        found = found_in(SOUND.replace(old, new) + more)
        self.assertEqual([line[: len(breach)] for line in found], [breach] if breach else [], found)

    def test_a_sound_history_passes(self) -> None:
        self.expect("")

    def test_loss(self) -> None:
        self.expect("lost: a ", "3 w handled batch a\n")
        self.expect("lost: d ", "30 auditor dead single d 14\n")
        self.expect("lost: receipt ", "4.2 w handled filing receipt\n")
        self.expect("lost: pay2 ", more="9 p sending pay2 payments plain - 1\n9 p confirmed pay2")
        self.assertIn(
            "lost: the transaction of k2 committed, and its row is gone",
            found_in(SOUND.replace("30 auditor row k2 -\n", "")),
        )

    def test_what_should_not_appear(self) -> None:
        self.expect("invented: e ", more="9 w began single e 16")
        self.expect("invented: e ", more="30 auditor dead single e 16")
        self.expect("invented: z was never sent", more="9 w began single z 1")
        self.expect("invented: a was never sent", more="9 w began filing a 11")
        self.expect("invented: a reached", "began batch a 11", "began batch a 99")
        self.expect("invented: r ", more="9 w sending r receipts saved - 1\n9 w began filing r 1")
        self.expect("", more="9 w began single unanswered 15")

    def test_order(self) -> None:
        self.expect("order: k2 began before k1", "3.4 w began ordered", "3.25 w began ordered")

    def test_repeats(self) -> None:
        again = "9 w sending r receipts saved - 1\n9 w handled filing r\n30 auditor row r pay"
        self.expect("repeated: the payment", more=again)
        self.expect("repeated: the firing", more="9 v fired 500")

    def test_limit(self) -> None:
        self.expect("limit: 6", "7.1 w allowed", "6.95 w allowed")
        self.expect("", "7.1 w allowed", "6.95 w allowed", more="6 runner store-fault 5500000")

    def test_lock(self) -> None:
        self.expect("lock: w", "holding 1 7400000", "holding 1 7600000")
        self.expect("lock: ", "v holding 2", "v holding 1")
        self.expect("lock: v", "v holding 2", "v holding 0")

    def test_resuming(self) -> None:
        self.expect("slow: group batch", *LATE)
        self.expect("", *LATE, more="14 runner stall 12000000")
        self.expect("slow: producer p", "10.2 p confirmed", "14.2 p confirmed")

    def test_a_death(self) -> None:
        self.expect("died: w", more="9 runner died w -11")

    def test_a_vacuous_run(self) -> None:
        self.expect("vacuous: there was no fault", "8 runner fault kill w\n")
        self.expect("vacuous: there was no rollback", "2 p undone e\n")
        self.assertGreater(len(found_in("1 runner fault kill w")), 10)


class Means(unittest.TestCase):
    def test_a_torn_record_is_left_out_and_a_growing_one_waited_for(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            journal = Journal(Path(folder, "history"))
            with journal.path.open("ab", buffering=0) as file:
                file.write(b"\n1 w fired 1\n2 w fired 2 .\n3 w fir")
                self.assertEqual(journal.read().fired, [2])
                file.write(b"ed 3 .")
                self.assertEqual(journal.read().fired, [2, 3])

    def test_a_seed_gives_the_same_faults(self) -> None:
        targets = Targets(["w1", "w2"], ["p"], ["link"], [("server-crash", "server")])
        first, again, other = (list(plan(seed, 60, 4, targets, [])) for seed in (1, 1, 2))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)
