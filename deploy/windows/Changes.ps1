# Functions through which the other scripts change the machine. They obey the caller's $DryRun.

Set-StrictMode -Version 3
$ErrorActionPreference = 'Stop'

function Invoke-Change([string] $What, [scriptblock] $Change) {
    if ($DryRun) {
        Write-Host "Would: $What"
    } else {
        Write-Host $What
        & $Change | Out-Null
    }
}

# Throws if the program fails, which PowerShell by itself would ignore.
function Invoke-Program([string] $Program, [string[]] $Words) {
    Invoke-Change "$Program $Words" {
        $printed = & $Program @Words
        if ($LASTEXITCODE -ne 0) {
            throw "$Program $Words failed with code $LASTEXITCODE. $printed"
        }
    }
}
