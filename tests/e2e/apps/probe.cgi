#!/usr/bin/perl
# A CGI program that does whatever the field "do" says. It lives in a site's cgi-bin.
use strict;
use warnings;

$| = 1;
my %field = map { my ($name, $value) = split /=/, $_, 2; ($name, $value // '') }
    split /&/, $ENV{QUERY_STRING} // '';
for (values %field) { tr/+/ /; s/%([0-9a-f]{2})/chr hex $1/gie }
my $scratch = '../scratch';
my $head = "Content-Type: text/plain\n\n";

sub append {
    open my $file, '>>', "$scratch/$_[0]" or die $!;
    print $file "$_[1]\n";
}
sub pause { select undef, undef, undef, $_[0] }
sub await { for (1 .. 3000) { return if -e "$scratch/$_[0]"; pause 0.01 } }
sub body { local $/; scalar <STDIN> // '' }

append 'runs', "$$ " . ($field{name} // '-');
await $field{gate} if $field{gate};

my %action = (
    hello => sub { print $head, "hello\n" },
    env => sub {
        print $head, map({ "$_=$ENV{$_}\n" } sort keys %ENV), 'CWD=', readlink('/proc/self/cwd'), "\n";
        print 'ARGS=', scalar @ARGV, "\n";
    },
    echo => sub { print $head; print $_ while sysread STDIN, $_, 65536 },
    count => sub { my $size = 0; $size += length while sysread STDIN, $_, 65536; print $head, $size },
    save => sub { append 'saved', length body(); print $head },
    send => sub { print $head; print 'x' x 100_000 for 1 .. $field{size} / 100_000 },
    raw => sub { print $field{text} =~ s/\|/\r\n/gr },
    trickle => sub { print $head, "first\n"; await 'more'; print "second\n" },
    chatter => sub { print $head; while (1) { print "more\n"; pause 0.02 } },
    warn => sub { print STDERR $field{text}, "\n"; print $head },
    flood => sub { print STDERR 'e' x 9999, "\n" for 1 .. 2000; print $head, 'done' },
    headers => sub { print "X-More: and more\n" while 1 },
    crash => sub { print $head, 'half' if $field{late}; kill 'SEGV', $$; pause 5 },
    hang => sub { $SIG{TERM} = 'IGNORE'; append 'runs', "$$ child" unless fork; pause 30 },
    daemon => sub {
        if (!fork) { close STDOUT; await 'release'; append 'survived', $$; exit }
        print $head, 'done';
    },
    spin => sub { 1 while (times)[0] + (times)[1] < $field{seconds}; print $head },
    nap => sub { pause $field{seconds}; print $head },
    login => sub {
        my $right = body() =~ /password=right/;
        print $right ? "Location: http://example.org/\nSet-Cookie: session=1\n\n" : "${head}wrong";
    },
);
$action{ $field{do} // 'hello' }->();
