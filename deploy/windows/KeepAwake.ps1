#Requires -Version 5.1
#Requires -RunAsAdministrator
<#
.SYNOPSIS
Keeps a machine from sleeping, dropping its network or restarting by itself.

.DESCRIPTION
Every step sets a value, so running it again changes nothing. Afterwards Windows downloads updates
but waits for you to install them. The screensaver is turned off for the user who runs this.

.EXAMPLE
.\KeepAwake.ps1 -DryRun
#>
[CmdletBinding()]
param([switch] $DryRun)

. (Join-Path $PSScriptRoot 'Changes.ps1')

$HighPerformance = '8c5e7fda-e8bf-4a96-9a85-a6e23a8c635c'

function Set-PowerPlan {
    # A machine with Modern Standby has only its balanced plan.
    if ((powercfg /list) -match $HighPerformance) {
        Invoke-Program powercfg '/setactive', $HighPerformance
    }
    foreach ($supply in 'ac', 'dc') {
        # With Modern Standby, turning the screen off puts the machine to sleep.
        foreach ($timeout in 'standby', 'hibernate', 'disk', 'monitor') {
            Invoke-Program powercfg '/change', "$timeout-timeout-$supply", '0'
        }
        Invoke-Program powercfg "/set${supply}valueindex", 'SCHEME_CURRENT', 'SUB_BUTTONS', 'LIDACTION', '0'
    }
    Invoke-Program powercfg '/setactive', 'SCHEME_CURRENT'
    try {
        Invoke-Program powercfg '/hibernate', 'off'
    } catch {
        Write-Warning "$_ A machine that cannot hibernate, like many virtual ones, needs nothing more."
    }
}

function Set-Adapters {
    $adapters = Get-NetAdapter -Physical | Get-NetAdapterPowerManagement -ErrorAction SilentlyContinue
    foreach ($adapter in @($adapters | Where-Object { $_.AllowComputerToTurnOffDevice -eq 'Enabled' })) {
        Invoke-Change "keep $($adapter.Name) powered" {
            $adapter.AllowComputerToTurnOffDevice = 'Disabled'
            # This takes effect at the next boot, since restarting the adapter would cut a remote session.
            $adapter | Set-NetAdapterPowerManagement -NoRestart
        }
    }
}

function Set-Policy([string] $Key, [string] $Name, [string] $Type, [string] $Value) {
    Invoke-Program reg 'add', $Key, '/v', $Name, '/t', $Type, '/d', $Value, '/f'
}

Set-PowerPlan
Set-Adapters
Set-Policy 'HKCU\Software\Policies\Microsoft\Windows\Control Panel\Desktop' ScreenSaveActive REG_SZ 0

$updates = 'HKLM\SOFTWARE\Policies\Microsoft\Windows\WindowsUpdate\AU'
Set-Policy $updates NoAutoUpdate REG_DWORD 0
# Download, and ask before installing. The policy below does nothing while nobody is logged on.
Set-Policy $updates AUOptions REG_DWORD 3
Set-Policy $updates NoAutoRebootWithLoggedOnUsers REG_DWORD 1
