# For each request on standard input, prints the values that CGI.pm has for each wanted field.
use strict;
use warnings;
use CGI;
use JSON::PP;

$| = 1;
local $SIG{__WARN__} = sub { };
open my $requests, '<&', \*STDIN or die $!;
while (my $line = <$requests>) {
    my $request = decode_json($line);
    my $body = pack 'H*', $request->{body};
    local %ENV = map { $_ => pack 'H*', $request->{env}{$_} } keys %{ $request->{env} };
    close STDIN;
    open STDIN, '<', \$body or die $!;
    CGI::initialize_globals();
    my $cgi = eval { CGI->new };
    my %seen = map { $_ => [map { unpack 'H*', $_ // '' } $cgi ? $cgi->multi_param($_) : ()] } @ARGV;
    print encode_json(\%seen), "\n";
}
