"""The finding codes of a whole cable, and of a job file."""

from fiberhil.diagnosis.codes.code import Code

CABLE_CODES = {
    # The fiber fails.
    "broken": Code(
        "fail",
        "cable",
        "a break at {at:z.0f} m, seen from {subject}",
        meaning="A break. It is given once for both ends, with its distance along the sheath from the nearest named "
        "closure",
    ),
    "bend": Code(
        "fail",
        "cable",
        "a bend at {at:z.0f} m: loss {value:.2f} dB is over the limit of {limit:g} dB for a place without a "
        "closure",
    ),
    "crushed": Code(
        "fail",
        "cable",
        "a bend of many fibers at {at:z.0f} m: the loss grows with wavelength by {value:.2f} dB, which is "
        "over the limit of {limit:g} dB",
    ),
    "one-way-loss": Code(
        "fail",
        "cable",
        "{subject} at {at:z.0f} m: loss {value:.2f} dB in one direction is over the limit of {limit:g} dB",
    ),
    "crossed": Code(
        "fail",
        "cable",
        "crossed with fiber {subject}: the light comes out on that fiber, or the files of the two are swapped",
    ),
    # Nothing shows that the fiber is whole.
    "maybe-broken": Code(
        "doubt",
        "cable",
        "Seen from {subject}, this fiber is {value:.0f} m shorter than the others, and may be broken at "
        "{at:z.0f} m; shoot it from the other end, or through a receive reel",
    ),
    "length-unconfirmed": Code(
        "doubt",
        "cable",
        "The light ends after {value:.0f} m of cable, and nothing confirms that the cable ends there too. "
        "Give {give[expected_length_m]}, or the receive reel in {give[job]}, or shoot it from the other end",
    ),
    "launch-reel-guessed": Code(
        "doubt",
        "cable",
        "The cable has the expected length only if the connector at {at:z.0f} m is part of it. If that "
        "connector ends a launch reel, the cable is cut {value:.0f} m short. Give {subject} in {give[job]}, "
        "with 0 for no reel, or shoot it from the other end",
    ),
    "ends-disagree": Code(
        "doubt",
        "cable",
        "Neither the backscatter ripple nor the closures show that the two ends belong to one unbroken cable; "
        "check the folders, or give {give[expected_length_m]}",
    ),
    # Something could not be measured or placed.
    "closure-unmeasured": Code(
        "doubt", "cable", "The loss at {at:z.0f} m cannot be measured well enough from either end"
    ),
    "fault-in-reel": Code(
        "doubt",
        "cable",
        "A stretch that was taken for a reel has a fault ({subject}). To say whether that stretch is part of "
        "the cable, give {give[expected_length_m]}, or the reels in {give[job]}",
    ),
    "weak-start": Code(
        "doubt",
        "cable",
        "This fiber's backscatter starts {value:.1f} dB lower than that of the others, so there may be a loss "
        "in the OTDR's dead zone; use a launch reel",
    ),
    # A file is missing, or is not what its name says.
    "missing-fibers": Code("doubt", "cable", "No file has the number {subject}", verdict="missing"),
    "missing-shot": Code("doubt", "cable", "This fiber has no shot from {subject}"),
    "incomplete-cable": Code("doubt", "cable", "Some fibers are missing, or some files could not be used"),
    "unusable-shot": Code(
        "doubt",
        "cable",
        "{subject}",
        meaning="A file of this fiber cannot be read, shows no fiber, or is of another fiber or cable",
    ),
    "same-shot": Code(
        "doubt",
        "cable",
        "{subject}",
        meaning="A file is a copy of another, or one fiber was shot under two numbers",
    ),
    "other-fiber": Code(
        "doubt",
        "cable",
        "The backscatter ripple of {subject} shows that it is not this fiber from the other end",
    ),
    "other-fiber-id": Code(
        "doubt",
        "cable",
        "{subject} has the ID of fiber {value:.0f}; correct the file's name, or repeat the shot",
    ),
    "wrong-number": Code(
        "doubt",
        "cable",
        "This fiber's other end is in {subject}, which is saved under another number. That file is used; "
        "correct its name",
    ),
    "reshot-order-unknown": Code(
        "doubt",
        "cable",
        "The verdict depends on which of {subject} is the later shot, and neither their times nor their names "
        'say. Remove the earlier file, or add "retest" to the name of the later one',
    ),
    # What was not checked.
    "one-way-only": Code(
        "note",
        "cable",
        "All shots are from one end, so each loss includes the mismatch in backscatter between the spliced "
        "fibers",
        is_unchecked=True,
    ),
    "one-wavelength": Code(
        "note",
        "cable",
        "At one wavelength, a bend of every fiber looks like a closure. To tell them apart, list all closures "
        "in {give[job]}",
        is_unchecked=True,
    ),
    "few-fibers": Code(
        "note",
        "cable",
        "There are too few fibers to tell a bend from a closure, so the splice limit applies to every step. "
        "To tell them apart, list the closures in {give[job]}, with other_closures = false",
        is_unchecked=True,
    ),
    "reels-guessed": Code(
        "note",
        "cable",
        "The reels are guessed from their connectors, which leaves {value:,.0f} m of cable. To confirm that, "
        "give {give[expected_length_m]}, or the reels in {give[job]}",
        is_unchecked=True,
    ),
    "fiber-count-unchecked": Code(
        "note",
        "cable",
        "A missing fiber after number {value:.0f} would go unnoticed. To say which fibers are expected, give "
        "{give[fibers]}, or the fibers in {give[job]}",
        is_unchecked=True,
    ),
    "helix-unknown": Code(
        "note",
        "cable",
        "The fibers' excess length is not known, so distances along the sheath are uncertain by 3 %. To "
        "narrow that, give helix_percent in {give[job]}",
        is_unchecked=True,
    ),
    "joints-merged": Code(
        "note",
        "cable",
        "The {subject} at {at:z.0f} m lies too near another joint to be measured alone, so their combined "
        "loss is compared with the sum of their limits",
        is_unchecked=True,
    ),
    # How the files were used, and what else they show.
    "superseded": Code(
        "note", "cable", "{subject} is left out, because another shot of this fiber counts in its place"
    ),
    "partial-shot": Code(
        "note",
        "cable",
        "{subject} does not reach the fiber's end, so it is judged in addition to the shot that does",
    ),
    "unexpected-fiber": Code("note", "cable", "This fiber is not among those that {give[fibers]} lists"),
    "odd-setting": Code(
        "note",
        "cable",
        "{subject}",
        meaning="A file's pulse width, group index, backscatter coefficient or sample spacing differs from that of "
        "the other files",
    ),
    "bend-at-closure": Code(
        "note",
        "cable",
        "At {at:z.0f} m the loss grows by {value:.2f} dB with wavelength, so the fiber is bent inside the "
        "closure",
    ),
}

JOB_CODES = {
    "reel-disputed": Code(
        "doubt",
        "job",
        "The job gives a reel of {limit:.0f} m at {subject}, but the traces show {value:.0f} m there, and "
        "that length is used. Correct the job",
    ),
    "closure-unlisted": Code(
        "doubt",
        "job",
        "The loss of {value:.2f} dB at {at:z.0f} m passes only if there is a closure, and the job lists none "
        "there. Add that closure, or set other_closures to true or false",
    ),
    "closure-past-end": Code(
        "doubt",
        "job",
        "The job has a closure at {at:z.0f} m, but the traces show only {value:.0f} m of cable. Correct that "
        "closure or the reels, or give the cable's length_m",
    ),
    "edit-unmatched": Code(
        "doubt",
        "job",
        "{subject}",
        meaning="An edit could not be applied. If the edit was a removal, this is only a note",
    ),
    "edit": Code(
        "note",
        "job",
        "{subject}",
        meaning="An engineer's edit, with its reason and any failure that it removed",
    ),
    "edit-unused": Code(
        "note",
        "job",
        "{subject}",
        meaning="An edit names a file that is not judged, such as one that a reshot has replaced",
    ),
    "closure-unseen": Code(
        "note",
        "job",
        "No trace shows a splice at the job's {subject}, at {at:z.0f} m. The fibers are measured there anyway",
    ),
    "reel-unseen": Code(
        "note",
        "job",
        "No connector shows after the job's reel of {value:.0f} m at {subject}. The stretch is still taken "
        "for the reel and is not judged, so check that length",
        is_unchecked=True,
    ),
    "cable-table-unused": Code(
        "note",
        "job",
        "The job's [cable] table is not used, because a single trace does not say which end it is from. To "
        "apply its reels and length here, give {give[launch_lead_m]}, {give[receive_lead_m]} and "
        "{give[expected_length_m]}",
        is_unchecked=True,
    ),
}
