#Requires -Version 5.1
#Requires -RunAsAdministrator
<#
.SYNOPSIS
Installs or removes crawlplatform's services, with NSSM, and the watchdog's scheduled task.

.DESCRIPTION
They start at boot, and run as LocalService whoever is logged on. Each reads its secrets from a
file in the root's config folder: node.env, scheduler.env, watchdog.env, or ssh_config.
A second run restarts only a service whose settings differ. -Remove leaves all files in place.

.EXAMPLE
.\Services.ps1 node, watchdog -NodeOptions '--host 0.0.0.0 --port 6801 --slots 4' -DryRun
#>
[CmdletBinding()]
param(
    [Parameter(Mandatory = $true, Position = 0)]
    [ValidateSet('tunnel', 'scheduler', 'node', 'watchdog')]
    [string[]] $Parts,
    [string] $Root = 'C:\crawlplatform',
    # Quotes are refused, because Windows PowerShell would drop them when it calls NSSM.
    [ValidatePattern('^[^"]*$')] [string] $NodeOptions = '--host 0.0.0.0 --port 6801',
    [ValidatePattern('^[^"]*$')] [string] $SchedulerOptions = '--host 0.0.0.0',
    [string] $Nssm = 'nssm',
    [switch] $Remove,
    [switch] $DryRun
)

. (Join-Path $PSScriptRoot 'Changes.ps1')

$Root = $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($Root)
$Config = Join-Path $Root 'config'
$Data = Join-Path $Root 'data'
$Logs = Join-Path $Root 'logs'
$Python = Join-Path $Root 'venv\Scripts\python.exe'
$Task = 'crawl-watchdog'
# Accounts are given by SID, since their names depend on the system's language.
$System, $LocalService, $Administrators = '*S-1-5-18', '*S-1-5-19', '*S-1-5-32-544'

# Paths are relative to the config folder, so that none needs quotes.
function Get-Arguments([string] $Part) {
    $crawlctl = "-X utf8 -P -m scheduler.cli --env-file $Part.env"
    switch ($Part) {
        'tunnel' { '-F ssh_config -N gateway' }
        'scheduler' { "$crawlctl serve --dir ../data/scheduler $SchedulerOptions".Trim() }
        'node' { "$crawlctl node --dir ../data/node $NodeOptions".Trim() }
        'watchdog' { "$crawlctl watchdog --dir ../data" }
    }
}

function Get-Program([string] $Part) {
    if ($Part -eq 'tunnel') { @(Get-Command ssh -CommandType Application)[0].Source } else { $Python }
}

function Assert-Ready([string] $Part) {
    $settings = if ($Part -eq 'tunnel') { 'ssh_config' } else { "$Part.env" }
    foreach ($path in (Get-Program $Part), (Join-Path $Config $settings)) {
        if (-not (Test-Path -LiteralPath $path)) {
            throw "The $Part needs $path. docs/guides/run-in-production.md says how to make it."
        }
    }
}

# Other users can neither read the secrets nor change the code.
function Protect-Root {
    $grants = "${System}:(OI)(CI)F", "${Administrators}:(OI)(CI)F", "${LocalService}:(OI)(CI)RX"
    Invoke-Program icacls (@($Root, '/inheritance:r', '/grant:r') + $grants)
    foreach ($folder in $Data, $Logs) {
        if (-not (Test-Path -LiteralPath $folder)) {
            Invoke-Change "create $folder" { New-Item -ItemType Directory -Path $folder }
        }
        Invoke-Program icacls $folder, '/grant:r', "${LocalService}:(OI)(CI)M"
    }
}

function Get-Settings([string] $Part) {
    $log = Join-Path $Logs "$Part.log"
    [ordered] @{
        'Application'          = Get-Program $Part
        'AppParameters'        = Get-Arguments $Part
        'AppDirectory'         = $Config
        'ObjectName'           = 'NT Authority\LocalService'
        'Start'                = 'SERVICE_AUTO_START'
        'AppExit Default'      = 'Restart'
        'AppRestartDelay'      = '5000'
        # After Ctrl-C, a node needs time to stop its jobs and report them.
        'AppStopMethodConsole' = '30000'
        'AppStdout'            = $log
        'AppStderr'            = $log
        'AppRotateFiles'       = '1'
        'AppRotateOnline'      = '1'
        'AppRotateBytes'       = [string] 10MB
    }
}

function Assert-Nssm {
    $advice = 'Install NSSM 2.24-101 or newer, and give its path as -Nssm.'
    if (-not (Get-Command $Nssm -ErrorAction SilentlyContinue)) {
        throw "$Nssm was not found. $advice"
    }
    if ($Remove) { return }
    # The release 2.24 has no `version` command, so it fails this check too.
    $banner = (-join @(& $Nssm version)).Replace("`0", '')
    $isKnown = $banner -match 'NSSM (\d+\.\d+(-\d+)?)'
    if (-not $isKnown -or [version] $Matches[1].Replace('-', '.') -lt [version] '2.24.101') {
        throw "$Nssm is too old to start a service on Windows 10 and later. $advice"
    }
}

function Read-Setting([string] $Name, [string[]] $Key) {
    # NSSM prints UTF-16, which arrives with a NUL after each letter.
    (-join @(& $Nssm get $Name @Key)).Replace("`0", '').Trim()
}

function Install-Part([string] $Part) {
    $name, $settings = "crawl-$Part", (Get-Settings $Part)
    $service = Get-Service $name -ErrorAction SilentlyContinue
    if (-not $service) {
        Invoke-Program $Nssm 'install', $name, $settings['Application']
    }
    $stale = @($settings.Keys | Where-Object {
            -not $service -or (Read-Setting $name $_.Split(' ')) -ne $settings[$_]
        })
    foreach ($key in $stale) {
        Invoke-Program $Nssm (@('set', $name) + $key.Split(' ') + $settings[$key])
    }
    if ($stale -or $service.Status -ne 'Running') {
        Invoke-Change "restart $name" { Restart-Service $name }
    }
}

function Remove-Part([string] $Part) {
    $name = "crawl-$Part"
    if (Get-Service $name -ErrorAction SilentlyContinue) {
        Invoke-Change "stop $name" { Stop-Service $name }
        Invoke-Program $Nssm 'remove', $name, 'confirm'
    }
}

function Install-Watchdog {
    $arguments, $minute = (Get-Arguments 'watchdog'), (New-TimeSpan -Minutes 1)
    Invoke-Change "run $Task each minute: $Python $arguments" {
        $definition = @{
            Action    = New-ScheduledTaskAction -Execute $Python -Argument $arguments -WorkingDirectory $Config
            Trigger   = New-ScheduledTaskTrigger -Once -At ((Get-Date) + $minute) -RepetitionInterval $minute
            Principal = New-ScheduledTaskPrincipal -UserId $LocalService.TrimStart('*') -LogonType ServiceAccount
            Settings  = New-ScheduledTaskSettingsSet -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries `
                -StartWhenAvailable -ExecutionTimeLimit (New-TimeSpan -Minutes 2)
        }
        Register-ScheduledTask -TaskName $Task -Force @definition
    }
}

function Remove-Watchdog {
    if (Get-ScheduledTask -TaskName $Task -ErrorAction SilentlyContinue) {
        Invoke-Change "remove $Task" { Unregister-ScheduledTask -TaskName $Task -Confirm:$false }
    }
}

# Each part needs those before it, so they are removed in reverse order.
$ordered = @('tunnel', 'scheduler', 'node', 'watchdog' | Where-Object { $Parts -contains $_ })
if ($ordered -ne 'watchdog') { Assert-Nssm }
if ($Remove) {
    [array]::Reverse($ordered)
    foreach ($part in $ordered) {
        if ($part -eq 'watchdog') { Remove-Watchdog } else { Remove-Part $part }
    }
} else {
    foreach ($part in $ordered) { Assert-Ready $part }
    Protect-Root
    foreach ($part in $ordered) {
        if ($part -eq 'watchdog') { Install-Watchdog } else { Install-Part $part }
    }
}
