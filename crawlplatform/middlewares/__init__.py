"""What stands between a spider and a site."""
