"""The side of the protocol that nodes dial: what a coordinator and a relay have in common."""
