# Reads a message on stdin and prints its queue. Put a call to your own agent here.
use strict;
use warnings;

my $message = do { local $/; <STDIN> };
print $message =~ /invoice|charged|refund/i ? "billing"
    : $message =~ /down|error|slow/i        ? "outage"
    :                                         "other";
