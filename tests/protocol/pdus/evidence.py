"""What each type's layout was checked against."""

RECORDED_TYPES = {1, 2, 3, 33, 72, 41, 13, 19, 20, 23, 25, 26, 27, 28, 29}
"""Types found in other programs' traffic. A test keeps this true."""

TSHARK_TYPES = {*range(1, 5), *range(11, 30), 31, 32, 33, 41, *range(51, 60), 62, 67}
"""Types that the tests compare with tshark."""

TSHARK_PARTIAL_COVERAGE = {1: "variable parameters 0, 1 and 4", 2: "munitions", 3: "munitions", 67: "as type 1"}
TSHARK_PARTIAL_COVERAGE |= {25: "fixed part", 28: "layer 1", 29: "one system", 32: "fixed part", 33: "no silent lists"}
TSHARK_PARTIAL_COVERAGE |= {41: "fixed part", 56: "version 6"}

# KDIS 97f8e86, built for version 7, decoded generated PDUs and encoded them again.
KDIS_TYPES = set(range(1, 73))
# The types that came back the same only in part.
KDIS_PARTIAL_COVERAGE = {
    **dict.fromkeys((1, 3, 48, 67), "variable parameters 0 and 1"),
    25: "not the variable records, which it drops",
    28: "layers 1 and 2, and a transponder's layer 3",
    32: "fixed part; it crashes on parameters",
    34: "known categories",
    35: "no record sets",
    38: "all but its length field",
    39: "all but its length field",
    41: "known records",
    40: "all but the final padding",
    42: "not the padding of variable axes and grids",
    44: "no segments",
    50: "not the munition's orientation",
    56: "no: it has the version 6 layout",
    63: "no record sets",
    64: "no record sets",
    68: "no records",
    69: "no records",
    70: "with IO records only",
    71: "with IO records only",
    72: "no attribute sets",
}

SINGLE_SOURCE_LAYOUTS = {
    "`BlankingSector`, `AngleDeception`, `FalseTargets`, `PrecisionAimpoint`, `AreaAimpoint`, `EnergyDamage`": (
        "opendis7"
    ),
    "`BeamPattern` without its last 4 bytes, before version 7": "open-dis C++",
    "A length of 0 for an emitter system or beam of over 255 words": "open-dis-python",
    "`RecordSet` in version 7, for records that are not whole bytes": "dis-rs",
    "The order of fields in `SilentAggregate`": "dis-rs",
    "Type 32: the parameters and their lengths": "KDIS",
    "Type 34: the members' signs and units, and the 8-bit speed of `LogisticsVehicle`": "KDIS",
    "Type 39: which lists the filter selects, and the lengths of the detection and trip-wire lists": "KDIS",
    "Type 41: the bodies of the state and geometry records": "KDIS",
    "Type 42: the padding of axes and grids": "opendis7",
    "Types 46 to 50: the flags, the short ids and which fields are optional": "KDIS",
    "Type 50: the 16-bit angles of `munition_orientation`": "opendis7",
    "Type 63: the 16-bit event type and the serial number": "KDIS",
    "`RecordSet` before version 7: its length in bits, and padding to 4 bytes": "none: inferred",
    "Type 25: padding of modulation parameters and raw patterns to 8 bytes in version 7": "none: inferred",
    "Type 28: system types 12 to 14 take the interrogator's form by bit 4 of `change_options`": "none: inferred",
}
