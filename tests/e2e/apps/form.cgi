#!/usr/bin/perl
# A form as they were written with CGI.pm: an upload, a cookie and a redirect.
use strict;
use warnings;
use CGI;
use Digest::MD5;

my $cgi = CGI->new;
if ($cgi->param('leave')) {
    print $cgi->redirect(-uri => 'http://example.org/bye', -cookie => $cgi->cookie(seen => 'yes'));
    exit;
}
my $upload = $cgi->upload('file');
print $cgi->header(-type => 'text/plain', -cookie => [$cgi->cookie(a => 1), $cgi->cookie(b => 2)]);
print join "\n", $cgi->script_name, $cgi->path_info, $cgi->cookie('visit') // '',
    scalar $cgi->param('name') // '', $upload ? Digest::MD5->new->addfile($upload)->hexdigest : '';
