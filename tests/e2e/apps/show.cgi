#!/usr/bin/perl
# Shows all that a CGI program can tell of how it was run.
use strict;
use warnings;
use Cwd;

read STDIN, my $body, $ENV{CONTENT_LENGTH} || 0;
print "Content-Type: text/plain\n\n";
print "(user)=$<\n(program)=$0\n(folder)=", getcwd(), "\n(arguments)=@ARGV\n(body)=$body\n";
print "$_=$ENV{$_}\n" for sort keys %ENV;
