# scripts/package lays out the files, and defines "tree" and the macros that begin with "own".
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global _rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
# The rpm of RHEL 8 reads only this format.
%global _rpmformat 4

Name: nodetriage
Version: %{own_version}
Release: 1
Summary: %{own_summary}
License: MIT
Requires: openssh-clients
Requires(post): coreutils, shadow-utils
Recommends: ca-certificates
Recommends: postgresql-server >= 13

%description
%{own_description}

%install
mkdir -p %{buildroot}
cp -a %{tree}/. %{buildroot}

%post -f %{_sourcedir}/after-install.sh

%preun -f %{_sourcedir}/before-removal.sh

%postun -f %{_sourcedir}/after-removal.sh

%files
%defattr(-,root,root,-)
/usr/bin/nodetriage
/usr/lib/systemd/system/nodetriage.service
/usr/share/bash-completion/completions/nodetriage
/usr/share/fish/vendor_completions.d/nodetriage.fish
/usr/share/zsh/site-functions/_nodetriage
/usr/share/doc/nodetriage
/usr/share/man/man1/*
