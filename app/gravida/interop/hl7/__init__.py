"""HL7 v2: laboratory results in, over HTTP and MLLP, and readings back out."""
